"""Small tools that every layer uses: errors, arrays, ids, periods, sorting, threads, progress and text."""
