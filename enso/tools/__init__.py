"""Operations offered to agents as tools."""
