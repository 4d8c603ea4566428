# The thread-exit handler crashes with two pools open.
on t { push p; push q }
exit t
