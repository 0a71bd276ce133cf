// Keeps a part without sources valid.
