"""Makes every scheduling decision. It is pure: facts and the time go in, effects come out, and nothing does I/O."""
