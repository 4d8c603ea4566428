extern id sel_registerName(const char *), objc_msg_lookup(id, id);
