"""A Loop as a form in plain words: the jobs, and the way between answers and fields."""
