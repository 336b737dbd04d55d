"""Where files are read from: a folder, a ZIP archive, a PDF or a store. Each is a `Source`."""
