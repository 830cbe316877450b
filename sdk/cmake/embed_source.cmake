# A script: writes the preprocessed text INPUT to OUTPUT as the C++ constant `device_source`.
file(READ ${INPUT} text)
# The preprocessor passes pragmas on, and they are meant for the host's compiler.
string(REGEX REPLACE "(^|\n)[ \t]*#[^\n]*" "" text "${text}")
# Characters, because compilers limit the length of a string literal.
string(HEX "${text}" digits)
string(REGEX REPLACE "(..)" "'\\\\x\\1'," characters "${digits}")
string(REPLACE "'\\x0a'," "'\\n',\n" characters "${characters}")
file(WRITE ${OUTPUT} "// Written by oprack_add_pack().
namespace oprack::sdk::detail {
extern const char device_source[] = {
${characters}0};
}
")
