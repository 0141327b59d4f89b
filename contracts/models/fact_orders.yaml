owner: data-engineering@kiosko
description: Accepted orders with their revenue.
daily: true
query: select *, quantity * unit_price as revenue from orders
