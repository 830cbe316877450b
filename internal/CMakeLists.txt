# Headers that several of oprack's own parts share. They are not installed, and no pack needs them.
add_library(oprack_internal INTERFACE)
target_include_directories(oprack_internal INTERFACE include)
