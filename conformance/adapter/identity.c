static id identity(METHOD) { return self; }
