/* A place to stop in a build without debug data. */
void ready(void) {}
