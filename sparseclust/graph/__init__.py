"""Operations on validated graphs, on the host."""
