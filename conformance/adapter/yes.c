static bool yes(METHOD) { return true; }
