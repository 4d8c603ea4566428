# What a run-loop callback autoreleases outlives the callback, and goes before the loop sleeps.
# A nested loop has a pool of its own.
run-loop {
  a = new; autorelease a
  run-loop { b = new; autorelease b; wait; expect dealloc b }
  expect alive a
  wait
  expect dealloc a
  c = new; autorelease c
}
expect dealloc c
