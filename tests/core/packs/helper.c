/* A library that a pack is linked with, and that the loader will not find. */
int helper_answer(void) { return 5; }
