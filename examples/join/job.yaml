# Joins orders with their customers. Each input has a mapper of its own.
apiVersion: mapreduce.dev/v1
kind: MapReduceJob
metadata:
  name: join
spec:
  code:
    inline: |
      from mapreduce import task

      def customers(_, row):
          yield row["id"], ("customer", row)

      def orders(_, row):
          yield row["customer"], ("order", row)

      # Values arrive in the order of `inputs`, so a customer comes before its orders,
      # and the orders need not fit in memory.
      def join(customer_id, rows):
          customer = None
          for kind, row in rows:
              if kind == "customer":
                  customer = row
              elif customer is None:
                  task.count("orders without a customer")
              else:
                  yield None, {**row, "name": customer["name"], "country": customer["country"]}
  inputs:
    - path: pvc://data/shop/customers.csv
      mapper: {function: customers}
    - path: pvc://data/shop/orders.csv
      mapper: {function: orders}
  steps:
    - reducer: {function: join}
  output:
    path: pvc://data/output/join
    format: csv
    ifExists: replace
