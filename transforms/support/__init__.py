"""What several transforms share: their base class, their settings, and Beam's way to our files."""
