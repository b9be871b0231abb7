# The test gives every setting of the provider in an ARM_ variable.
provider "azurerm" {
  features {}
}

data "azurerm_client_config" "current" {}

data "azurerm_key_vault" "shop" {
  name                = "kv-shop"
  resource_group_name = "shop"
}

output "read" {
  value = "${data.azurerm_client_config.current.client_id} read a vault in ${data.azurerm_key_vault.shop.location}"
}
