# Sets `variable` to the text as a list of C++ characters, since string literals have a length limit.
function(_oprack_characters variable text)
  string(HEX "${text}" digits)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," characters "${digits}")
  string(REPLACE "'\\x0a'," "'\\n',\n" characters "${characters}")
  set(${variable} "${characters}" PARENT_SCOPE)
endfunction()
