"""What a study is: its parameters, its groups, and the mixes that they define."""
