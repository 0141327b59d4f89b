owner: data-engineering@kiosko
description: Each store's sales on each day.
daily: true
query: |
  select
    order_ts::date as day,
    store_id,
    count(*) as orders,
    sum(quantity) as units,
    sum(revenue) as revenue
  from fact_orders
  group by all
  order by all
