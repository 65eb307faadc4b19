# One VM in zone 1, for a rehearsal. See docs/rehearsal.md.

terraform {
  required_version = ">= 1.6"
  required_providers {
    azurerm = { source = "hashicorp/azurerm", version = "~> 4.0" }
  }
}

provider "azurerm" {
  features {}
}

variable "public_key_file" {
  type = string
}

resource "azurerm_virtual_network" "builds" {
  name                = "builds"
  resource_group_name = "builds"
  location            = "eastus"
  address_space       = ["10.0.0.0/16"]
}

resource "azurerm_subnet" "builders" {
  name                 = "builders"
  resource_group_name  = "builds"
  virtual_network_name = azurerm_virtual_network.builds.name
  address_prefixes     = ["10.0.0.0/24"]
}

resource "azurerm_network_interface" "builder" {
  name                = "builder-nic"
  resource_group_name = "builds"
  location            = "eastus"

  ip_configuration {
    name                          = "internal"
    subnet_id                     = azurerm_subnet.builders.id
    private_ip_address_allocation = "Dynamic"
  }
}

resource "azurerm_linux_virtual_machine" "builder" {
  name                  = "builder"
  resource_group_name   = "builds"
  location              = "eastus"
  zone                  = "1"
  size                  = "Standard_D4s_v5"
  admin_username        = "builder"
  network_interface_ids = [azurerm_network_interface.builder.id]
  tags                  = { managed-by = "terraform" }

  admin_ssh_key {
    username   = "builder"
    public_key = file(var.public_key_file)
  }

  os_disk {
    name                 = "builder-os"
    caching              = "ReadWrite"
    storage_account_type = "Premium_LRS"
  }

  source_image_reference {
    publisher = "Canonical"
    offer     = "ubuntu-24_04-lts"
    sku       = "server"
    version   = "latest"
  }
}
