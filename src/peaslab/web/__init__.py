"""The inbox over HTTP: pages for reviewers, and a JSON API. Both go through one `Desk`."""
