static void replace(id *variable, id object) {
    id old = *variable;
    *variable = object;
    if (old) objc_release(old);
}
