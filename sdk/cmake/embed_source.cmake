# A script: writes the preprocessed text INPUT to OUTPUT as the C++ constant `device_source`.
file(READ ${INPUT} text)
# The preprocessor passes pragmas on, and they are meant for the host's compiler.
string(REGEX REPLACE "(^|\n)[ \t]*#[^\n]*" "" text "${text}")
include(${CMAKE_CURRENT_LIST_DIR}/characters.cmake)
_oprack_characters(characters "${text}")
file(WRITE ${OUTPUT} "// Written by oprack_add_pack().
namespace oprack::sdk::detail {
extern const char device_source[] = {
${characters}0};
}
")
