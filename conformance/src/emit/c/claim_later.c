/* This is called after any return that is still unclaimed, so its claim must not take one. It makes no tail call. */
__attribute__((noinline)) static id claim_later(id (*claim)(id), id object) { id volatile claimed = claim(object); return claimed; }
