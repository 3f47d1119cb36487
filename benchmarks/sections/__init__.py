"""Each public function here is one section of the report."""
