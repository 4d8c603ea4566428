# objc_loadWeakRetained unlocks before it sends -retainWeakReference.
a = new
w = weak a
race {
  side { release a }
  side { load w }
}
