owner: data-engineering@kiosko
description: One row for each store, with its country.
query: |
  select
    store_id,
    store_name,
    city,
    case city
      when 'Bogotá' then 'Colombia'
      when 'Lima' then 'Peru'
      when 'Santiago' then 'Chile'
      when 'Quito' then 'Ecuador'
    end as country
  from stores
