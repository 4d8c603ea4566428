extern id objc_lookUpClass(const char *);
