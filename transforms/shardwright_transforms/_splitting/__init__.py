"""From a source's listing to each example's split and place. Only references move here."""
