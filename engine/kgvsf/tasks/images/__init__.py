"""What cloud fill, future image and adaptation share."""
