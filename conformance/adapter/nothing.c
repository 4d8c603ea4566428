static void nothing(METHOD) {}
