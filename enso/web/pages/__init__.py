"""One module for each part of the site. A page is a function from a `Visit` to a response."""
