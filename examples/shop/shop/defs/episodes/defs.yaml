type: movielens_assets.definitions.EpisodesComponent

attributes:
  source:
    ratings: {asset: events}
  store: movielens-store/shop
  first_month: "2024-03"
  recipe:
    events: {view: 0, buy: 1}
