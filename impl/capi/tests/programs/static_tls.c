/* A shared library that takes most of the static thread-local space that glibc keeps for dlopen. */
__attribute__((tls_model("initial-exec"))) _Thread_local char static_data[1500];

char *static_data_address(void) { return static_data; }
