/* Built as a static program, and as a library that stands in for another. */
int main(void) { return 0; }
