"""One module for each notebook. Every public function returns a table, a figure or a reading."""
