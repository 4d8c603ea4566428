static void clear_slots(id owner) {
    for (int key = 0; key < 4; key++)
        if (*SLOT(owner, key)) objc_storeStrong(SLOT(owner, key), NULL);
}
