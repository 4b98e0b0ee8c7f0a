"""The Python interface, which joins the layers below it."""
