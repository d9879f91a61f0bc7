"""What ops compute and how they are put together: typed views, types, integers and control flow."""
