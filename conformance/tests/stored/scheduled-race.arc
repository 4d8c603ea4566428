a = new
u = unretained a
race {
  side { release a }
  side { w = weak-unretained u }
  side { }
  schedule 2 until 14, 1
  preemptions 2
  parallel 100
}
load w
