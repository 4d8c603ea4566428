static id take(id *variable) {
    id object = *variable;
    return *variable = NULL, object;
}
