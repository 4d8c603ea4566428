static id (*add_to_pool)(id);
