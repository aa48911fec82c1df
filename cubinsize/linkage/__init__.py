"""Which translation units need relocatable device code (`-rdc`)."""
