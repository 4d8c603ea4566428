/* A constant string, as a compiler lays one out among other data. GNUstep's second ABI has more fields. */
extern size_t class_getInstanceSize(id);
typedef struct { id isa; const char *text; unsigned length; } String;
typedef struct { id isa; uint32_t flags, length, size, hash; const char *text; } LongString;
static struct { uintptr_t neighbours[4]; union { String first_abi; LongString second_abi; }; } constant;

static id new_real_string(callback *on_dealloc, void *context) { return (void)on_dealloc, (void)context, &constant.first_abi; }

static void define_real_string(const char *name) {
    id class = message(objc_lookUpClass(name), "class");
    if (class_getInstanceSize(class) < sizeof(LongString)) constant.first_abi = (String){class, "text", 4};
    else constant.second_abi = (LongString){class, 0, 4, 4, 0, "text"};
}
