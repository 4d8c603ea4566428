static id send_self(id object) { return message(object, "self"); }
