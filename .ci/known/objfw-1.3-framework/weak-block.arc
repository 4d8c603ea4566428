# Until a heap block gets a message, its class seems not to answer -allowsWeakReference.
a = new block
w = weak a
