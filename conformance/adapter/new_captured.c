static id (*new_captured)(callback *, void *); /* Makes a plain object, in any library. */
