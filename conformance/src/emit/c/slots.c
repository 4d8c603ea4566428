#define SLOT(owner, key) word(owner, -1 - (key) % 4) /* It stands for an instance variable. */
#define OFFSET(owner, key) ((char *)SLOT(owner, key) - (char *)(owner))
