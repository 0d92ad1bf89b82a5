"""From numbers to pages: tables, figures, notebook execution and the HTML site."""
