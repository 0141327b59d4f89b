owner: data-engineering@kiosko
description: One row for each product.
query: select product_id, product_name, category, unit_cost from products
