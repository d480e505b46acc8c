"""Images from catalogues, folders of scenes and cubes."""
