"""Small Python programs that watch what no other kind covers."""
